common_sources += files(
  'cpus.c',
  'kernel.c',
  'missing.c',
  'missing_branch.c',
  'missing_etm.c',
  'missing_spe.c',
  'notes.c',
  'pmu.c',
  'privilege.c',
  'refusal.c',
)
