"""Identities in code pages that are declared rightly, wrongly or not at all."""

IDENTITY = ("PatientID", "IssuerOfPatientID", "PatientName", "AccessionNumber")
CODE_PAGES = [
    ("Жукова", "cp1251", None),
    ("Жукова", "cp1251", "ISO_IR 100"),
    ("Жукова", "cp1251", "ISO_IR 192"),
    ("Жукова", "cp866", "CP866"),
    ("Жукова", "utf-8", None),
    ("Жукова", "iso8859-5", "ISO_IR 144"),
    ("森本", "shift_jis", None),
    ("森本", "iso2022_jp", None),
    ("森本", "iso2022_jp", ["", "ISO 2022 IR 87"]),
]


def written_in(word, code_page, declared):
    stored = word.encode(code_page)
    return dict.fromkeys(IDENTITY, stored + b"7") | {"SpecificCharacterSet": declared}
