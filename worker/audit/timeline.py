"""Audit records in words."""

from collections.abc import Iterator
from typing import Any

from pydicom.uid import UID

from dicom_node.dataset.header import printable

_SENTENCES = {
    "received": "{sop_instance_uid} from {calling_ae} at {address} to {called_ae}, in association {association:.8}",
    "conflict": "{sop_instance_uid} came again with other content: {new_sha256:.12} displaces {old_sha256:.12}",
    "clash": "{sop_instance_uid} came again as another image: {new_sha256:.12} stands beside {old_sha256:.12}",
    "queued": "for {model} by the route {route!r}, on revision {revision} of the study",
    "result": "{status}, by {bundle[name]} ({bundle[sha256]:.12}) on {device} in {precision}, at attempt {attempt}",
    "delivered": "{sop_instance_uid} to {destination}, which answered {answer}",
    "rejected": "a note, {title!r}, names objects of this study",
    "recalled": "the rejection note {sop_instance_uid} was made for {destination}",
    "pulled": "asked of {source}, by {operator}",
    "ordered": "{command}, by {operator}",
    "replayed": "in replay {replay}: {verdict}",
    "expired": "an object that no route took",
    "renamed": "the destinations {destinations}, by {operator}",
    "dropped": "the destinations {destinations}, by {operator}",
    "pruned": "by {operator}",
    "erased": "by {operator}",
}


def tell(record: dict[str, Any]) -> list[str]:
    """A line for the record, and more for what it holds."""
    sentence = _SENTENCES.get(record["kind"], "{sop_instance_uid} for {destination}" * ("destination" in record))
    job = f"job {record['job']}{' (trial)' if record.get('trial') else ''}" if "job" in record else None
    said = ": ".join(filter(None, [" ".join(filter(None, [job, sentence.format(**record)])), record.get("reason")]))
    first = f"{record['record']:>6}  {record['at'][:19].replace('T', ' ')}Z  {record['kind']:<11} {printable(said)}"
    return [first.rstrip(), *(f"{'':42}{printable(line)}" for line in _details(record))]


def _details(record: dict[str, Any]) -> Iterator[str]:
    match record["kind"]:
        case "received":
            routes = ", ".join(f"{model} by {route!r}" for model, route in record["routes"].items())
            again = ", already stored" * record["duplicate"]
            yield f"SHA-256 {record['sha256']:.12}, {record['size']:,} bytes{again}{routes and ', for '}{routes}"
        case "result":
            yield from (_scores(image, record["thresholds"]) for image in record["images"])
            if record.get("draft"):
                yield f"draft: {record['draft']}"
            for document in record["documents"]:
                yield f"made {UID(document['sop_class_uid']).name} {document['sop_instance_uid']}"
        case "withdrawn":
            yield from (f"remove {' and '.join(uids)} from {name}" for name, uids in record["remove"].items())
        case "expired" | "pruned" | "erased":
            yield f"removed {len(record['inputs'])} input(s) and {len(record.get('reports', []))} report(s)"
        case "replayed":
            if record["candidate"]:
                yield f"with the candidate bundle {record['candidate']:.12}"
            yield from (f"{flip['label']} flipped" for flip in (record["comparison"] or {}).get("flips", []))


def _scores(image: dict[str, Any], thresholds: dict[str, float | None]) -> str:
    flagged = [
        f"{label} {score:.4f}"
        for label, score in image["scores"].items()
        if (threshold := thresholds[label]) is not None and score >= threshold
    ]
    outcome = f"flagged {', '.join(flagged) or 'nothing'}" if image["scores"] else image["reason"] or "read as a part"
    return f"input {image['sha256']:.12}: {outcome}"
