from sightcheck.cli import main

main()
