"""python -m rovedist.fit"""

from rovedist.cli.fit import command

if __name__ == "__main__":
    command(prog_name="rovedist fit")
