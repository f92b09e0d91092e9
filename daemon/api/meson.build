daemon_sources += files(
  'call.c',
  'lease_routes.c',
  'listener.c',
  'rights.c',
  'server.c',
  'snapshot_routes.c',
  'state_routes.c',
)
