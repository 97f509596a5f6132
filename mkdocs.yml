site_name: bayeszoo
theme:
  name: material
  font: false
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_", "!^(law|summands|parametric|design|setup_chain)$"]
            docstring_options: {warn_missing_types: false}
nav:
  - index.md
  - models.md
  - planning.md
  - simulation.md
  - studies.md
  - survival.md
  - curves-and-groups.md
  - nonlinear.md
  - mixtures.md
  - bart.md
  - shrinkage.md
  - selection.md
  - time-series.md
  - dependence.md
  - maps-and-series.md
  - several-outcomes.md
  - questions.md
  - own-models.md
  - coming-from.md
  - samplers.md
  - reports.md
  - formats.md
  - papers.md
  - sensitivity.md
  - evaluation.md
  - coverage.md
  - data.md
  - saved-fits.md
  - command-line.md
  - performance.md
  - architecture.md
  - extending.md
  - api.md
