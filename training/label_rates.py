"""Score the shipped classifier on the held-out writer."""

from typing import NamedTuple

from askonce.reading.labels import Kind, Label, classify
from training import families, label_examples

FILES = ("labels.txt", "labels_languages.txt")


class Rates(NamedTuple):
    found: int
    labelled: int
    false_alarms: int
    others: int


def rates(name: str, kind: Kind, label: Label, point: str) -> Rates:
    examples = [each for each in label_examples.read(families.DATA / "held_out" / name) if each.kind == kind]
    fired = [(each.labels, label in getattr(classify(kind, each.text), point)) for each in examples]
    right = [fires for labels, fires in fired if label in labels]
    wrong = [fires for labels, fires in fired if label_examples.is_contrast(labels, label)]
    return Rates(sum(right), len(right), sum(wrong), len(wrong))


def main() -> None:
    for name in FILES:
        print(f"{name}: found, and false alarms")
        for kind, labels in label_examples.OF_KIND.items():
            for label in sorted(labels):
                sure, possible = ("{}/{}, {}/{}".format(*rates(name, kind, label, at)) for at in ("sure", "possible"))
                print(f"  {kind:9} {label:10}  sure {sure:18} possible {possible}")


if __name__ == "__main__":
    main()
