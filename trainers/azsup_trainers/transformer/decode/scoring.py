"""BLEU and chrF, from sacreBLEU."""

import re
from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from azsup.trainer import UserError

_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
# Kana, Thai, Lao, Burmese and Khmer.
_OTHER_UNSPACED = re.compile("[\u3040-\u30ff\uff66-\uff9f\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")


def tokenizer_for(references: Sequence[str]) -> str:
    """The usual one, 13a, would take a whole Chinese or Japanese sentence for one word."""
    text = "".join(references)
    han, other = len(_HAN.findall(text)), len(_OTHER_UNSPACED.findall(text))
    if han + other <= sum(map(str.isalpha, text)) / 5:
        return "13a"
    return "char" if other > han / 10 else "zh"


def bleu_metric(tokenizer: str) -> BLEU:
    try:
        return BLEU(tokenize=tokenizer, force=True)
    except RuntimeError as error:
        extra = tokenizer.partition("-")[0]
        raise UserError(
            f"the {tokenizer} tokenizer is not installed. Run: pip install 'sacrebleu[{extra}]'"
        ) from error


def score_lines(bleu: BLEU, translations: Sequence[str], references: Sequence[str]) -> list[str]:
    """BLEU and chrF, each with its signature, as sacreBLEU prints them."""
    return [
        metric.corpus_score(translations, [references]).format(
            2, False, str(metric.get_signature())
        )
        for metric in (bleu, CHRF())
    ]
