"""Whether task processes can be started from this program.

`multiprocessing` imports the main module again in each child, which would run a script twice.
"""

import ast
import linecache
import sys
import traceback
from collections.abc import Collection


def can_start_task_processes(task_modules: Collection[str]) -> bool:
    """Return whether children can load tasks from `task_modules` without rerunning the program."""
    main_globals = vars(sys.modules["__main__"])
    if "__file__" not in main_globals:  # An interactive session, which children do not import.
        return "__main__" not in task_modules
    return all(
        _is_guarded(frame.f_code.co_filename, line_number)
        for frame, line_number in traceback.walk_stack(None)
        if frame.f_globals is main_globals and frame.f_code.co_name == "<module>"
    )


def _is_guarded(path: str, line_number: int) -> bool:
    return any(
        isinstance(node, ast.If)
        and "__name__" in ast.unparse(node.test)
        and node.lineno <= line_number <= (node.body[-1].end_lineno or 0)
        for node in ast.walk(ast.parse("".join(linecache.getlines(path))))
    )
