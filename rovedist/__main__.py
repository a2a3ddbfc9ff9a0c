"""python -m rovedist"""

from rovedist.cli.main import main

if __name__ == "__main__":
    main(prog_name="rovedist")
