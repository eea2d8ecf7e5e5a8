AllCops:
  # The newest syntax that Debian 12's RuboCop reads. The gem itself needs 3.3.4.
  TargetRubyVersion: 3.2
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - "{.tools,node_modules,pkg,target,tmp,vendor}/**/*"

Gemspec/RequiredRubyVersion:
  Enabled: false

Layout/LineLength:
  Max: 100

# A result's threads are keyed by object_id.
Lint/HashCompareByIdentity:
  Enabled: false

Metrics/AbcSize:
  Max: 25
  Exclude: ["test/**/*"]

Metrics/BlockLength:
  Max: 35

Metrics/ClassLength:
  Max: 200
  Exclude: ["test/**/*"]

Metrics/CyclomaticComplexity:
  Max: 8

Metrics/MethodLength:
  Max: 15
  Exclude: ["test/**/*"]

Metrics/ModuleLength:
  Max: 180

Metrics/ParameterLists:
  CountKeywordArgs: false

# It misreads an endless method that returns its block.
Naming/BlockForwarding:
  Enabled: false

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

Style/FormatStringToken:
  Enabled: false
