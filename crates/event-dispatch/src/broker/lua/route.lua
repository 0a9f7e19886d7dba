-- ARGV: the header below, then runs of a topic, its transactions' new words, a count, and each lease's id, transaction and
-- JSON. For each lease it returns 0 if it is routed now, or 1 if it is not ours.
local instance, version, first, last = unpack(ARGV, 1, 4)
if not is_at(version) then return false end
local intake, tx = base .. 'intake', base .. 'tx:'

-- Anyone can acknowledge, so look at who holds what. With no group, nobody holds anything.
local is_ours, held = {}, redis.pcall('XPENDING', intake, GROUP, first, last, 1000000, instance)
for index = 1, #held do is_ours[held[index][1]] = true end

local results, ended, marks, leases, routed, at = {}, {}, {}, 0, 0, 5
while at <= #ARGV do
  local topic, words, count, before = ARGV[at], ARGV[at + 1], ARGV[at + 2], routed
  local streams = {}
  for queue in words:gmatch('%?(%S+)') do
    table.insert(streams, base .. queue)
    if queue:find('^parked:') then call('HSET', registry, 'queue:' .. queue, 'parked') end
  end
  for lease = at + 3, at + count * 3, 3 do
    local id, transaction = ARGV[lease], ARGV[lease + 1]
    leases = leases + 1
    results[leases] = is_ours[id] and 0 or 1
    if is_ours[id] then
      for target = 1, #streams do push(streams[target], transaction, topic, ARGV[lease + 2]) end
      routed = routed + 1
      ended[routed], marks[routed * 2 - 1], marks[routed * 2] = id, tx .. transaction, words
    end
  end
  if routed > before then count_in_intake(topic, before - routed) end
  at = at + 3 + count * 3
end

if routed > 0 then
  call('MSET', unpack(marks))
  call('XACK', intake, GROUP, unpack(ended))
  call('XDEL', intake, unpack(ended))
end
return results
