from mrc_dist.cli.main import main

main()
