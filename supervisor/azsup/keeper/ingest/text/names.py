"""What a printed name is likely to stand for. Pure."""

import enum
import functools
import re

SPLITS = r"train(?:ing)?|val(?:id(?:ation|ating)?)?|eval(?:uation|uating)?|test(?:ing)?|dev"
_SHORT_SPLITS = {"validating": "val", "evaluating": "eval", "evaluation": "eval", "testing": "test"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RESULT = re.compile(
    r"\b(\w*loss(es)?|acc|accuracy|prec|precision|recall|ppl|perplexity|rew|rewards?|returns?|ret"
    r"|score|auc|auroc|m?ap|m?iou|dice|bleu|rouge|[wc]er|r?mse|mae|err|error|psnr|ssim|fid|nll|bp[bcd]"
    r"|elbo|kld?|entropy|cost|top|objective|metric)\b|^f$|\bf$"
)
_SETTING = re.compile(
    r"^(num|n|number|max|min|use|is|no|log|save|warmup|start|resume|per|trainable|total (?!loss|rew"
    r"|ret|cost))\b|\b(size|sizes|dim|dims|len|length|epochs|steps|iters|iterations|layers?|heads?"
    r"|workers|seed|dropout|decay|momentum|betas?|eps|epsilon|gamma|coeff?|coefficient|weights?"
    r"|lambda|factor|scale|scaling|interval|every|freq|frequency|patience|threshold|thresh|delta"
    r"|smoothing|params|parameters|samples|examples|images|batches|classes|channels|features|count"
    r"|id|idx|index|type|fn|dir|path|file|name|mode|device|gpus|nodes|window|limit|clip|tol)$"
    r"|^(lr|learning rate|base lr|precision|top [kp])$|^(lambda|w|weight) "
)
_NEITHER = re.compile(
    r"info|debug|note|line|pid|port|((local|global|node)_)?rank|world_size|exit_?code|v_num|gpu|cuda"
    r"|sig[a-z]{3,4}|(.*_)?version|eta|remaining|date|timestamp|step"
)
_RATE = re.compile(r"lr|learning rate")


class Kind(enum.Enum):
    RESULT = enum.auto()  # A loss, an accuracy or a reward: surely a metric.
    SETTING = enum.auto()  # A metric only in the company of others, as `lr` is.
    UNKNOWN = enum.auto()
    NEITHER = enum.auto()


@functools.lru_cache(maxsize=2048)
def kind_of(name: str) -> Kind:
    if _NEITHER.fullmatch(name.lower()):
        return Kind.NEITHER
    words = " ".join(_WORD.findall(name.replace("mAP", "map").replace("IoU", "iou"))).lower()
    if _SETTING.search(words):
        return Kind.SETTING
    return Kind.RESULT if _RESULT.search(words) else Kind.UNKNOWN


def is_learning_rate(name: str) -> bool:
    return _RATE.fullmatch(name.replace("_", " ")) is not None


def split_name(word: str) -> str:
    return _SHORT_SPLITS.get(word.lower(), word.lower())


@functools.lru_cache(maxsize=2048)
def in_split(name: str, split: str) -> str:
    """`val_loss` for `loss`, unless the name already says where it belongs."""
    if "/" in name or is_learning_rate(name) or re.search(rf"(?<![a-z])({SPLITS})(?![a-z])", name):
        return name
    return f"{split}_{re.sub(r'^(average|avg)_(?=loss$)', '', name)}"
