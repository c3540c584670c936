"""Says how a run's cells were named, for a paper's methods section."""

from cellsight.models.annotator.tree.fitting import TreeFit
from cellsight.models.annotator.tree.manifest import TreeManifest
from cellsight.models.annotator.unknown import quota_sentence

_CORRECTIONS = {
    "auto": ", with names refined by those of neighbouring cells after per-gene gain correction",
    "cca": " after CCA anchor correction towards the reference",
    "harmony": " after Harmony correction towards the reference",
    "combat": " after ComBat correction towards the reference",
}


def _naming_rule(manifest: TreeManifest) -> str:
    return (
        "Each cell was given the finest type whose summed network score, before calibration, reached "
        f"{manifest.constants.sure:g}, and was left Unknown if none did or if it fitted no type's "
        "profile. The reported confidences are those scores after calibration, and can be lower."
    )


def methods_text(manifest: TreeManifest, fitted: TreeFit | None, quota: float) -> str:
    """Without ``fitted``, it says only what holds for every sample."""
    correction = _CORRECTIONS.get(fitted.method, "") if fitted else ""
    sentences = [
        "Cell types were assigned by a network over DeepInsight gene images, after scDeepInsight "
        f"(model {manifest.name}){correction}."
    ]
    if fitted and fitted.tissue:
        sentences.append(
            f"The odds of types that aren't found in {fitted.tissue} were multiplied by "
            f"{manifest.constants.foreign_tissue_odds:g}."
        )
    sentences.append(quota_sentence(quota) if quota else _naming_rule(manifest))
    if fitted and fitted.neighbourhoods and manifest.constants.most_unlikeness and not quota:
        sentences.append(
            "A type's name was withheld where the neighbours' summed counts were unlike its profile."
        )
    return " ".join(sentences)
