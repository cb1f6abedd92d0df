site_name: market-sim
site_dir: build/site
use_directory_urls: false  # so that the pages open from disk too
strict: true
hooks: [docs/api_groups.py, docs/formulas.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions:
  - tables
  - toc
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/shared_entries.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warnings: false}
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            filters: ["!^_"]
nav:
  - Start here: index.md
  - Tutorials:
      - tutorial-scenario.md
      - tutorial-study.md
  - How to:
      - studies.md
      - results.md
      - tables.md
      - planning.md
      - field-studies.md
      - clearing.md
      - recovery.md
      - privacy.md
      - lies.md
      - audits.md
      - equilibria.md
      - environments.md
      - extending.md
      - agents.md
  - Findings:
      - choosing.md
      - misreporting.md
      - welfare.md
      - recovery-findings.md
      - performance.md
  - Reference:
      - glossary.md
      - model.md
      - mechanisms.md
      - scenarios.md
      - columns.md
      - api.md
      - upgrading.md
      - architecture.md
