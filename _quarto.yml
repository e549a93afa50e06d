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
      body-width: 980px
      sidebar-width: 230px
      margin-width: 160px # so that 120 columns of code fit on a laptop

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
        contents:
          - 01_errors.ipynb
          - 02_storage.ipynb
          - 03_progress.ipynb
          - 04_pretrained.ipynb
      - section: Text
        contents:
          - 09_records.ipynb
          - 10_corpus.ipynb
      - section: Parses
        contents:
          - 20_annotation.ipynb
          - 21_corenlp.ipynb
          - 22_universal.ipynb
          - 23_coreference.ipynb
          - 24_parsing.ipynb
      - section: Graphs
        contents:
          - 30_phrase_graph.ipynb
          - 31_plots.ipynb
          - 32_usg.ipynb
      - section: Model inputs
        contents:
          - 40_augmentation.ipynb
          - 41_alignment.ipynb
          - 42_dataset.ipynb
          - 43_shards.ipynb
          - 44_preparation.ipynb
      - section: The model
        contents:
          - 50_attention.ipynb
          - 51_layers.ipynb
          - 52_model.ipynb
          - 53_systems.ipynb
      - section: Training and decoding
        contents:
          - 60_training.ipynb
          - 61_decoding.ipynb
          - 62_summarizer.ipynb
          - 63_bulk.ipynb
          - 64_graph_task.ipynb
      - section: Scores
        contents:
          - 65_baselines.ipynb
          - 66_metrics.ipynb
          - 67_bertscore.ipynb
          - 68_bootstrap.ipynb
          - 69_summary_files.ipynb
          - 70_evaluation.ipynb
          - 71_tables.ipynb
      - section: Inside a trained model
        contents:
          - 72_probes.ipynb
          - 73_explanation.ipynb
      - section: Runs and commands
        contents:
          - 75_presets.ipynb
          - 76_report.ipynb
          - 80_explorer.ipynb
          - 81_experiment.ipynb
          - 82_graph_files.ipynb
          - 83_ablation_results.ipynb
          - 84_ablation.ipynb
          - 90_cli.ipynb
          - 91_main.ipynb
      - section: What we measured
        contents: replication/*.ipynb
      - 92_reference.ipynb
