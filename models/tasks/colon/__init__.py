"""Adenocarcinoma or high-grade neoplasia in fields of H&E-stained colon."""
