"""List the licence identifiers that the Hub accepts in a card.

They come from https://huggingface.co/docs/hub/repositories-licenses.
"""

import difflib

from hf_bert_repro.errors import UserError

_KNOWN = """
    afl-3.0 agpl-3.0 apache-2.0 apple-amlr apple-ascl artistic-2.0 bigcode-openrail-m bigscience-bloom-rail-1.0
    bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5
    cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
    cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 cdla-permissive-1.0
    cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m deepfloyd-if-license ecl-2.0 epl-1.0 epl-2.0 etalab-2.0
    eupl-1.1 eupl-1.2 fair-noncommercial-research-license gemma gfdl gpl gpl-2.0 gpl-3.0 grok2-community h-research
    intel-research isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr llama2 llama3 llama3.1 llama3.2 llama3.3 llama4 lppl-1.3c mit
    mpl-2.0 ms-pl ncsa odbl odc-by ofl-1.1 open-mdw openmdw-1.0 openmdw-1.1 openrail openrail++ osl-3.0 other pddl
    postgresql unknown unlicense wtfpl zlib
"""


def licence_problem(name: object) -> str | None:
    """Return why the Hub would refuse this value of a card's `license`, if it would."""
    known = _KNOWN.split()
    for each in name if isinstance(name, list) else [name]:
        if each is not None and each not in known:
            close = difflib.get_close_matches(str(each).lower(), known, n=1, cutoff=0.5)
            return f"The Hub has no licence {each!r}. " + (f"Did you mean {close[0]}?" if close else "Try `other`.")
    return None


def check_licence(name: str | None) -> None:
    if problem := licence_problem(name):
        raise UserError(f"{problem} If the Hub has added it lately, write it in the header of the model's README.md.")
