import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--require", choices=["docker", "local"], help="exit 3 unless this engine works")
    parser.epilog = "example:\n  envdoctor engines --require docker"


def run(args: argparse.Namespace) -> int:
    from envdoctor.engines.availability import check_engines

    found = check_engines()
    for name, (works, sentence) in found.items():
        print(f"{name:6}  {'works' if works else 'unavailable'}: {sentence}")
    return 3 if args.require and not found[args.require][0] else 0
