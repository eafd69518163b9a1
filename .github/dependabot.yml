version: 2
updates:
  - package-ecosystem: npm
    directories: [/, /bench]
    schedule: { interval: weekly }
    groups:
      compatible: { update-types: [minor, patch], exclude-patterns: [undici] }
  - package-ecosystem: docker
    directory: /
    schedule: { interval: weekly }
  - package-ecosystem: github-actions
    directory: /
    schedule: { interval: weekly }
