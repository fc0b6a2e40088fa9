"""DICOM over the network: C-STORE in both directions, C-FIND, C-MOVE and STOW-RS."""
