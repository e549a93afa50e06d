project:
  type: website
  output-dir: _docs
  render:
    - "*.ipynb"
    - guides/*.ipynb
    - replication/*.ipynb
    - "!checks/"

filters: [readme_links.lua]

format:
  html:
    theme: cosmo
    toc: true
    code-overflow: scroll
    html-math-method: mathml
    css: styles.css
    grid:
      body-width: 920px
      sidebar-width: 260px

website:
  title: bass_nb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: Groundwork
        contents: [01_errors.ipynb, 02_storage.ipynb, 03_progress.ipynb]
      - section: Text
        contents: [09_records.ipynb, 10_corpus.ipynb]
      - section: Parses
        contents: "2*.ipynb"
      - section: Graphs
        contents: "3*.ipynb"
      - section: Model inputs
        contents: "4*.ipynb"
      - section: The model
        contents: "5*.ipynb"
      - section: Training and decoding
        contents: "6*.ipynb"
      - section: Runs and commands
        contents: [70_evaluation.ipynb, 75_presets.ipynb, 76_report.ipynb, 81_experiment.ipynb, 82_graph_files.ipynb, 90_cli.ipynb, 91_main.ipynb]
      - section: What we measured
        contents: replication/*.ipynb
