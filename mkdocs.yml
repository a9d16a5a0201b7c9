site_name: alista_fast
site_description: Fast learned sparse recovery for PyTorch

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Getting started: index.md
  - Which model to choose: choosing.md
  - Fitting: fitting.md
  - Kinds of signal: signals.md
  - Knowing when decoding failed: solve.md
  - In your own network: torch.md
  - Examples: examples.md
  - Convolutions and denoising: convolutional.md
  - The lasso, ISTA and FISTA: classical.md
  - Weights: weights.md
  - The paper's models: paper.md
  - Files: files.md
  - Command line: command-line.md
  - scikit-learn and Dask: scikit-learn.md
  - The mathematics: mathematics.md
  - Performance: performance.md
  - API: api.md
  - Architecture: architecture.md
  - Development: development.md

validation:
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            # Arguments that are alike may share an entry, as in "D, W: ...".
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false
            filters: ["!^_", "!^(extra_repr|get_extra_state|set_extra_state|schedule)$"]
