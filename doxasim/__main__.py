from doxasim.cli import main

main()
