-- Returns each lease's id, fields and attempt, and how many suspects are due besides.
local queue, instance, lane, most = unpack(ARGV)
local stream, time, leases = base .. queue, string.format('%d', now()), {}
for _, id in ipairs(call('ZRANGEBYSCORE', stream .. ':' .. lane, '-inf', time, 'LIMIT', 0, most)) do
  local pending = redis.pcall('XPENDING', stream, GROUP, id, id, 1)[1]
  local entry = pending and pending[2] == RESTING and call('XCLAIM', stream, GROUP, instance, 0, id)[1]
  if entry then table.insert(leases, { id, entry[2], pending[4] + 1 }) end
  call('ZREM', stream .. ':' .. lane, id)
end
return { leases, call('ZCOUNT', stream .. ':suspects', '-inf', time) }
