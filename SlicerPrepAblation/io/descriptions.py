"""What the free text of a series description or a volume's name says about the scan."""

import functools
import re
import unicodedata

from SlicerPrepAblation.core.sequences import Sequence, sequence_called
from SlicerPrepAblation.core.text import without_accents

T1_TECHNIQUES = r"[a-z]*mp ?rage[a-z]*|(ir)?f?spgr|bravo"
_WEIGHTINGS = {
    Sequence.T1: rf"[sec]?t1w?i?|{T1_TECHNIQUES}",
    Sequence.FLAIR: r"flair|dark ?fluid|da ?fl",
    Sequence.T2: r"[se]?t2w?i?",
}

# The word lists are written as `_words` leaves text: in lower case, and without accents.
_AGENT = (
    r"c|ce|gd|gad\w*|km|mdc|civ|cte|ks|[ck]ontrasz?t\w*|inj|inject\w*|varjoaine\w*|tehoste\w*|контраст\w*"
    r"|к[увм]|гад\w*|σκιαγραφ\w*|dota|dotarem|dtpa|magnevist|multihance|prohance|clariscan|omniscan"
    r"|elucirem|vueway|artirem"
)
# Too short to mean an agent unless a sign or a word such as "with" goes with them.
_INITIALS = r"k|cm|ca|mc|kl|ka|iv|i v|con|cont|ktr"
_WITH = r"with|w|mit|avec|con|com|met|med|m|cu|z|s|nach|apres|dopo|na|efter|etter|po|after|post"
_NEGATION = (
    r"pre|prae?|before|prior|no|non|not|wo|w o|w out|without|minus|vor|ohne|kein\w*|nicht|avant|sans|pas|ss|sin|antes"
    r"|sem|senza|prima|utan|ej|inte|icke|fore|innan|uten|uden|ikke|foer|zonder|geen|voor|ilman|ei|ennen|bez|brez|be"
    r"|sine|sense|ilma|excl|przed|pred|prije|fara|tanpa|khong|без|до|χωρισ|προ"
)
_FILLER = r"i ?v|e ?v|de|del|di|du|do|d|to|the|a|medio|meio|mezzo|produit|podan\w*|srodka|gabe|введения|в в"
_AGENTS = rf"({_AGENT}|{_INITIALS}|enhanced)( (({_FILLER}) )*({_AGENT}|enhanced))*"
_BEFORE = (
    rf"({_NEGATION}) (({_FILLER}) )*{_AGENTS}|(pre|prae?|vor|no|non|wo|ohne|sans|sin|sem|без)({_AGENT}|enhanced)"
    rf"|[ouv] ({_AGENT})|({_AGENT}) (nelkul|elott|oncesi|yok|neg|negative|free|none)|kontrast(siz|los)|бесконтраст\w*"
    r"|pre|prae?|nat[iy]i?[vfw]\w*|натив\w*|unenhanced|plain|blanco|simple"
)
_AFTER = (
    rf"post({_AGENT})?|pos|pg|enh|enhanced|({_WITH}) (k|cm|kl|iv|i v|cont?r?)"
    rf"|(with|mit|avec|con|com|met|med)?({_AGENT})"
)
_OF_THE_STUDY = (
    r"w ?(and )?wo|w (and )?w o|wo (and )?w|with (and )?without|without (and )?with|sans (et )?avec|ohne (und )?mit"
    r"|sin (y )?con|sem (e )?com"
)
_NOT_ABOUT_CONTRAST = (
    r"(pre|post|pos) ?(op|operati\w*|operator\w*|surg\w*|biopsy|resection|treatment|rt|radiation|fossa|proc\w*|scan)"
    rf"|(foss[ae]|ant) post|c spine|({_OF_THE_STUDY})( (({_FILLER}) )*({_AGENT}))?"
)
# Scripts without spaces between words.
_TRANSLATIONS = {
    r"[非无無未]\s*(造影|增强|增強)|(造影|增强|增強)\s*(前|なし|無し?)": " native ",
    r"平扫|平掃|単純|비조영|조영\s*(증강)?\s*전": " native ",
    r"(gd|ce)\s*(前|なし|無し?)|[非无無未]\s*(gd|ce)": " native ",
    r"\bm\W+d\W+c\b": "mdc",
    r"\d\)\s*-\s*\(+\d": " subtraction ",  # GE's description is the formula: (10/3)-(4/3).
    r"造影|增强|增強|强化|조영": " contrast ",
}
_LETTERS = str.maketrans({"ø": "oe", "æ": "ae", "ł": "l", "\u0131": "i", "\u2212": "-", "\u2013": "-"})

_HEAD = r"brain|head|skull|kopf|schadel|hirn|cran|neuro|cere|tete|encef|enceph|hoofd|iac|orbit"
_OTHER_PARTS = r"[ctl]?spine|cervical|lumbar|hws|bws|lws|neck|hals"
_DIXON = r"m?dixon|vibe|flex|ideal"
_SUPPRESSED = r"(?! ?(sat|sup|exc))"
_OTHER_KINDS = {
    "a localizer": r"loc|lo[ck]ali[sz]\w*|\w*scout\w*|aahead|\w*survey\w*|smartbrain|3 ?pl(ane)?|calibration|reperage"
    r"|\w*ref ?scan|plan ?scan",
    "an attenuation map or synthetic CT": r"mrac|mrcat|umap|(pseudo|synthetic) ?ct",
    "a diffusion scan": r"dwi|dti|e?adc|diff(usion)?|tracew?|tracto\w*",
    "a perfusion scan": r"perf(usion)?|dsc|dce|p?c?asl|r?cb[fv]|k ?trans|i?auc|vfa",
    "an angiogram": r"tof|mra|mrv|angio\w*|inhance|venc|velocity|pca|veno(gra\w*)?",
    "a projection or subtraction": r"mip|minip|sub|subs?tra[ck]\w*|soustr\w*|sottraz\w*|sustrac\w*",
    "a susceptibility scan": r"swi|swan|t2 ?star\w*|hemo|t2 (gre|ffe|fl2d)",
    "a phase image or a map": r"(field|t[12]|r[12]|b[01])?map(s|ping)?|(?<!\bin )phase|pha?|ratio|mtr|qsm"
    r"|mapit|mapp?a|karte|carte|relax\w*|t1 ?rho|t1 images|pve|prob|probability|fat ?frac\w*|pdff",
    "a real or imaginary part": r"real|imag|imaginary",
    "a fat or opposed-phase image": rf"^fat{_SUPPRESSED}|(?<!sat )(?<!no )f(at|ett)$|fat (only|image)"
    rf"|({_DIXON}) (\w+ )*(f|op|fat{_SUPPRESSED})|opp|(out|opp)(of)?phase|opposed",
    "a picture": r"screen ?(save|shot)|pos ?disp|snapshot|thumbnail|key images?|overlay|fused|burn(ed|t) ?in",
    "another contrast": r"stir|fgatir|dir|psir|ciss|fiesta|trufi|b ?[ft]fe|true ?fisp|b?ssfp|inv ?[12]",
}


@functools.lru_cache(maxsize=1024)
def _words(text: str) -> str:
    """Reduce a text to lower-case words without accents or punctuation, with East Asian terms in English."""
    text = without_accents(text.casefold())
    text = unicodedata.normalize("NFC", text).translate(_LETTERS).replace("t2*", "t2star").replace("_", " ")
    for pattern, english in _TRANSLATIONS.items():
        text = re.sub(pattern, english, text)
    text = re.sub(r"\u0442(?=[12])", "t", re.sub(r"[\u3040-\ud7ff]", " ", text))
    text = re.sub(r"(t[12]w?|mprage)(?=ce?\b|gd|gad|km|ks\b|post|pre|flair)", r"\1 ", text)
    text = re.sub(r"([23]d|ax|sag|cor|\bc|\bce|\bgd)(?=t[12]|flair)", r"\1 ", text)
    return re.sub(r"\W+", " ", text).strip()


def says(text: str, pattern: str) -> bool:
    """Whether whole words of `text` match `pattern`, whatever their case, accents and punctuation."""
    return bool(re.search(rf"\b({pattern})\b", _words(text)))


def names_the_head(text: str) -> bool:
    """Whether the text mentions the head or the brain, in any of several languages."""
    return bool(re.search(_HEAD, _words(text)))


def described_kind(text: str) -> str | None:
    """What the text says that the image is, if that is anything but a magnitude image of the brain's anatomy."""
    if says(text, _OTHER_PARTS) and not names_the_head(text):
        return "not of the brain"
    return next((kind for kind, words in _OTHER_KINDS.items() if says(text, words)), None)


def describes_water_image(text: str) -> bool:
    """Whether the text says that the image is the water-only part of a Dixon scan."""
    return says(text, rf"water{_SUPPRESSED}|({_DIXON}) (\w+ )*w$")


def described_weighting(text: str) -> Sequence | None:
    """The weighting that the text names: T1, T2 or FLAIR, whatever it says about contrast."""
    return next((sequence for sequence, words in _WEIGHTINGS.items() if says(text, words)), None)


def described_contrast(text: str) -> set[bool]:
    """What the text says about contrast: True for after and False for before. It may say both or neither."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_LETTERS).replace("_", " ")
    text = re.sub(r" ?\(([-+])\)", r"\1", re.sub(r"\(-\) ?(?=gd|c|km)", " -", text))
    text = re.sub(rf"(?<= )-({_AGENT}|{_INITIALS})\b|(?<![a-z])({_AGENT}|{_INITIALS})-(?= |$)", " native ", text)
    text = re.sub(rf"\+ ?({_INITIALS}|\u0441|\u043a)\b|\b({_INITIALS}|\u0441|\u043a)\+", " contrast ", text)
    text = re.sub(r"\b[suz]/", " without ", text)
    rest, before = re.subn(rf"\b({_BEFORE})\b", "", re.sub(rf"\b({_NOT_ABOUT_CONTRAST})\b", "", _words(text)))
    return {given for given, said in ((False, before), (True, says(rest, _AFTER))) if said}


def is_contrast_word(word: str) -> bool:
    """Whether a word can be part of a phrase that says before or after contrast."""
    return bool(re.fullmatch(rf"{_BEFORE}|{_AFTER}|{_INITIALS}|{_NEGATION}|{_WITH}|{_FILLER}|", _words(word)))


def described_sequence(text: str) -> Sequence | None:
    """The sequence that the text names. It is `None` if there is none, or if it says both T1 and T1CE."""
    weighting = described_weighting(text)
    if weighting == Sequence.T1 and True in (contrast := described_contrast(text)):
        return None if False in contrast else Sequence.T1CE
    return weighting or sequence_called(re.split(r"[\W_]+", text)[-1])
