"""The typed program that describes all image work. docs/programs.md explains it."""
