"""Shows the decision, and replaces dist/ with the new bundle unless the selection has a problem."""

from litepick.bundle.publish import publish
from litepick.bundle.verify import verify
from litepick.core import layout
from litepick.core.errors import LitepickError
from litepick.core.terminal import tell, warn
from litepick.dvc_support.retry import configs_with_accidents
from litepick.report.size_choices import size_lines
from litepick.report.summary import Summary
from litepick.report.text import as_terminal_text, next_step_line


def run() -> None:
    summary = Summary.read(layout.SUMMARY)
    tell(as_terminal_text(summary))
    if accidents := [name for name in configs_with_accidents() if name != "track"]:
        warn(f"This choice was made after an accident in {', '.join(accidents)}. Run again to try what it cost.")
    if summary.problems:
        report = layout.BUNDLE / layout.REPORT_NAME
        last_line = f"{layout.DIST}/ is as it was. The evidence is in {report}."
        raise LitepickError("\n".join([*summary.problems, *size_lines(summary), last_line]))
    verify(layout.BUNDLE / layout.MANIFEST_NAME)
    publish(layout.BUNDLE, layout.DIST)
    tell(f"Wrote {layout.DIST / layout.MANIFEST_NAME} and {layout.DIST / layout.REPORT_NAME}.")
    tell(next_step_line(summary))
