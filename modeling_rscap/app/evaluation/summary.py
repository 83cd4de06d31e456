"""Results as tables of text, for the terminal and for the report."""

import json
from typing import Any

Table = list[list[str]]  # the first row is the heading

METRIC_NAMES = {
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    **{"rouge_l": "ROUGE-L", "cider_d": "CIDEr-D", "meteor": "METEOR", "spice": "SPICE"},
}
_DIAGNOSTIC_NAMES = {
    "distinct": "distinct",
    "copied_from_training": "copied from training",
    "ends_in_function_word": "ending in a function word",
    "empty": "empty",
}


def print_results(results: dict[str, Any], as_json: bool) -> None:
    tables = (score_table(results), diagnostic_table(results), protocol_table(results))
    print(json.dumps(results, indent=2) if as_json else "\n\n".join(map(_aligned, tables)))


def score_table(results: dict[str, Any]) -> Table:
    systems = _systems(results)
    differences = systems[-1].get("differences")
    table = [
        ["Score [95% interval]", *(system["name"] for system in systems), *["difference", "p"] * bool(differences)]
    ]
    for metric, label in METRIC_NAMES.items():
        if metric in results["scores"] or metric in results["unavailable"]:
            row = [label, *(_estimate(each["scores"].get(metric), each["intervals"].get(metric)) for each in systems)]
            if differences:
                gap = differences.get(metric)
                row += (
                    [_estimate(gap["difference"], gap["interval"], "+"), f"{gap['p_value']:.3f}"] if gap else ["", ""]
                )
            table.append(row)
    return table


def diagnostic_table(results: dict[str, Any]) -> Table:
    systems = _systems(results)
    return [["Share of captions", *(system["name"] for system in systems)]] + [
        [label, *(_share(system["diagnostics"][key]) for system in systems)] for key, label in _DIAGNOSTIC_NAMES.items()
    ]


def protocol_table(results: dict[str, Any]) -> Table:
    record = results["protocol"]
    seed = "" if record["split_seed"] is None else f", seed {record['split_seed']}"
    decoding = ", ".join(f"{key}={value}" for key, value in (record["decoding"] or {}).items())
    table = [
        ["Protocol", ""],
        ["dataset", record["dataset"]],
        ["split", f"{record['split']} ({record['protocol']}{seed})"],
        ["size", f"{record['images']:,} images, {record['references']:,} references"],
        ["annotation hash", record["annotation_hash"]],
        ["references found in training", _share(record["references_in_training"])],
        ["decoding", decoding or "not known"],
        ["CIDEr-D's word weights", f"from the {record['document_frequencies']} split"],
        ["scale", record["scale"]],
    ]
    if "images_seen_in_training" in record:
        seen, left_out = record["images_seen_in_training"], record["images_left_out"]
        table.append(["images the model trained on", f"{seen:,} scored" + f", {left_out:,} left out" * bool(left_out)])
    return table


def _systems(results: dict[str, Any]) -> list[dict[str, Any]]:
    return [results, *(results[key] for key in ("against", "baseline") if key in results)]


def _estimate(value: float | None, interval: tuple[float, float] | None, sign: str = "") -> str:
    if value is None:
        return "not computed"
    return f"{value:{sign}.4f}" + (f" [{interval[0]:{sign}.3f}, {interval[1]:{sign}.3f}]" if interval else "")


def _share(value: float | None) -> str:
    return "no training split" if value is None else f"{value:.1%}"


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table)
