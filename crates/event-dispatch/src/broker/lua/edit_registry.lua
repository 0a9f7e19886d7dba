-- ARGV: a new version, and each field with its value.
for at = 2, #ARGV, 2 do
  if ARGV[at + 1] == '' then call('HDEL', registry, ARGV[at]) else call('HSET', registry, ARGV[at], ARGV[at + 1]) end
end
call('HSET', registry, 'version', ARGV[1])
