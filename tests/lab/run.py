"""lab run: boots a guest, runs one command in it and exits with that command's status."""

import argparse
import signal
import subprocess
import sys

from guest import KERNELS, Guest, GuestError, staged

# As for env and timeout: the failure is ours, not the command's.
LAB_FAILED = 125


def parse_arguments():
    parser = argparse.ArgumentParser(prog="lab run", description=__doc__.partition(": ")[2])
    parser.add_argument("--kernel", choices=KERNELS, default=KERNELS[-1])
    parser.add_argument("--el2", action="store_true", help="boot the kernel at EL2")
    parser.add_argument("--kpti", action="store_true", help="turn KPTI on, which rules out SPE")
    parser.add_argument("--no-context", action="store_true", help="write no context packets")
    parser.add_argument("command", help="a bash command, run as root")
    return parser.parse_args()


def main():
    args = parse_arguments()
    settings = dict(el2=args.el2, kpti=args.kpti, context=not args.no_context)
    # Unwinding removes the run's directory.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with staged(args.kernel) as stage, Guest(stage, args.kernel, **settings) as guest:
            return guest.stream(args.command, sys.stdout.buffer, sys.stderr.buffer)
    except (GuestError, subprocess.SubprocessError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return LAB_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Our reader has gone. Dying of the signal avoids a second error when Python flushes.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)


if __name__ == "__main__":
    sys.exit(main())
