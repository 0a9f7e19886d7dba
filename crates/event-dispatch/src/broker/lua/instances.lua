-- Returns the instances that have been silent for ARGV[1] milliseconds, which it removes, and the others.
local all, time, evicted, alive = call('HGETALL', base .. 'instances'), now(), {}, {}
for at = 1, #all, 2 do
  local is_idle = time - all[at + 1] > tonumber(ARGV[1])
  if is_idle then call('HDEL', base .. 'instances', all[at]) end
  table.insert(is_idle and evicted or alive, all[at])
end
return { evicted, alive }
