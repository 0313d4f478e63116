tiers:
  - name: restricted
    description: Nothing beyond the baseline
    presets: []
  - name: balanced
    description: The package registries
    presets: [pypi, npm, cargo, go, apt, brew]
  - name: open
    description: Every built-in preset
    presets: [pypi, npm, cargo, go, apt, brew, github, huggingface]
