"""``augury to-code``."""

from argparse import Namespace

from augury_cli.arguments import COMMANDS, Parser
from augury_core.auggie.to_code import add_arguments, run_command


def to_code(arguments: Namespace) -> int:
    parser = Parser(prog="augury to-code", description=COMMANDS["to-code"])
    add_arguments(parser)
    return run_command(parser.parse_args(arguments.rest))
