"""An explanation as one HTML file, with no script and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from gatecap import Word
from gatecap_trainer.explanation.words import Explained

_STYLE = """
body { font: 16px/1.5 system-ui; max-width: 46rem; margin: 2rem auto; padding: 0 1rem; }
img { max-width: 100%; max-height: 24rem; }
h1 span { padding: 0 .15em; border-radius: .2em; }
table { border-collapse: collapse; }
th, td { text-align: left; padding: .15rem 1.2rem .15rem 0; }
.warning { color: #a33; }
"""
_LEGEND = (
    "The gate is the weight that the decoder gave the image at that step. The probability is how "
    "sure it was. A runner-up can be likelier than the word, where a rule forbade it."
)


def render(
    name: str, jpeg: bytes, explained: Explained, nearest: Sequence[tuple[str, float]] | None
) -> str:
    caption = explained.caption
    words = [
        (
            escape(word.word),
            _meter(word.gate),
            _meter(word.probability),
            escape(", ".join(f"{other} {chance:.2f}" for other, chance in others)),
        )
        for word, others in zip(caption.words, explained.runners_up, strict=True)
    ]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(name)}</title><style>{_STYLE}</style>",
        f'<img alt="{escape(name)}" src="data:image/jpeg;base64,{b64encode(jpeg).decode()}">',
        f"<h1>{' '.join(map(_shaded, caption.words))}</h1>",
        *(f'<p class="warning">Warning: {escape(text)}.</p>' for text in caption.warnings),
        f"<p>Familiarity: {_meter(caption.familiarity)}<br>Model: {escape(caption.model)}</p>",
        _table("Words", ("Word", "Gate", "Probability", "Runners-up"), words),
        f"<p>{_LEGEND}</p>",
        _table(
            "Objects",
            ("Label", "Score"),
            [(escape(x.label), _meter(x.score)) for x in caption.objects],
        ),
    ]
    if nearest is not None:
        rows = [(escape(sentence), f"{weight:.1%}") for sentence, weight in nearest]
        parts.append(_table("Nearest training sentences", ("Sentence", "Weight"), rows))
    return "\n".join(parts) + "\n"


def _shaded(word: Word) -> str:
    shade = f"rgb(255 176 0 / {0.7 * (word.gate or 0):.2f})"
    return f'<span style="background: {shade}">{escape(word.word)}</span>'


def _meter(value: float | None) -> str:
    return "none" if value is None else f'<meter value="{value}"></meter> {value:.2f}'


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are HTML."""
    lines = ["".join(f"<th>{cell}</th>" for cell in header)]
    lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
    return f"<h2>{title}</h2><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
