project:
  type: website
  output-dir: _docs
  render:
    - "*.ipynb"
  post-render: ../nbs/site/finish.py # nbdev renders a copy of nbs/ that lacks Python files

filters: [site/readme_links.lua]

format:
  html:
    theme:
      light: [cosmo, site/theme.scss]
      dark: [cosmo, site/theme.scss, site/dark.scss]
    respect-user-color-scheme: true
    toc: true
    toc-depth: 2
    toc-location: right-body # styles.css shows one of the two
    lightbox: true
    code-overflow: scroll
    html-math-method: mathml
    css: site/styles.css
    include-after-body: site/scrolling.html
    grid:
      body-width: 1020px
      sidebar-width: 230px
      margin-width: 190px

website:
  title: bass_nb
  page-navigation: true
  sidebar:
    # A page gets the first sidebar that lists it.
    - id: manual
      style: docked
      search: true
      collapse-level: 1
      contents:
        - text: Start here
          href: index.ipynb
        - section: Guides
          contents: guides/*.ipynb
        - section: The method
          contents:
            - 00_overview.ipynb
            - 01_parsing.ipynb
            - 02_phrase_graph.ipynb
            - 03_usg.ipynb
            - 04_augmentation.ipynb
            - 05_alignment.ipynb
            - 06_attention.ipynb
            - 07_layers.ipynb
            - 08_model.ipynb
            - 09_systems.ipynb
            - 10_training.ipynb
            - 11_decoding.ipynb
            - 12_summarizer.ipynb
            - 13_evaluation.ipynb
            - 14_entity.ipynb
            - 15_patent.ipynb
            - 16_relatives.ipynb
            - glossary.ipynb
        - section: Findings
          contents: replication/*.ipynb
        - text: "---"
        - text: Benchmarks and toolkit
          href: toolkit/package.html#title-block-header # the anchor leaves that page to the other sidebar
    - id: look-up
      style: docked
      search: true
      collapse-level: 1
      contents:
        - text: Back to the start
          href: index.ipynb
        - text: "---"
        - section: Checks of quality
          contents: quality/*.ipynb
        - section: Benchmarks
          contents: benchmarks/*.ipynb
        - text: "---"
        - toolkit/package.ipynb
        - section: Support
          contents: toolkit/support/*.ipynb
        - section: Data
          contents: toolkit/data/*.ipynb
        - section: Parsers
          contents: toolkit/parsers/*.ipynb
        - section: Scoring
          contents: toolkit/scoring/*.ipynb
        - section: Models
          contents: toolkit/models/*.ipynb
        - section: Fast decoding
          contents: toolkit/fast/*.ipynb
        - section: Runs
          contents: toolkit/runs/*.ipynb
        - section: Display
          contents: toolkit/display/*.ipynb
        - section: Command line
          contents: toolkit/cli/*.ipynb
