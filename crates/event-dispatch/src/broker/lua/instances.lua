-- Returns the instances that have been silent for ARGV[1] milliseconds, and the others.
local all, time, silent, alive = call('HGETALL', base .. 'instances'), now(), {}, {}
for at = 1, #all, 2 do
  table.insert(time - all[at + 1] > tonumber(ARGV[1]) and silent or alive, all[at])
end
return { silent, alive }
