from augury_cli.main import main

raise SystemExit(main())
