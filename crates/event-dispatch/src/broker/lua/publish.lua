-- ARGV: the registry's version, the limits as JSON, and each event's transaction, topic and JSON.
-- For each event it returns 0 if stored, -1 if known, or the number of the limit that refuses it.
if not is_at(ARGV[1]) then return false end

local is_idle = call('XLEN', base .. 'intake') == 0
if is_idle then call('DEL', base .. 'waiting') end
local room, limits_of, waiting, limits_of_all = {}, {}, {}, {}
for number, limit in ipairs(cjson.decode(ARGV[2])) do
  local queue, most, topics = limit[1], limit[2], limit[3]
  room[number] = most - call('XLEN', base .. queue)
  if topics == cjson.null then
    table.insert(limits_of_all, number)
  else
    for _, topic in ipairs(topics) do
      waiting[topic] = waiting[topic] or is_idle and 0 or call('HGET', base .. 'waiting', topic) or 0
      room[number] = room[number] - waiting[topic]
      limits_of[topic] = limits_of[topic] or {}
      table.insert(limits_of[topic], number)
    end
  end
end
for _, limits in pairs(limits_of) do
  for _, number in ipairs(limits_of_all) do table.insert(limits, number) end
end

local intake, tx, count = base .. 'intake', base .. 'tx:', (#ARGV - 2) / 3
local keys, marks, added, is_new, stored = {}, {}, {}, {}, 0
for index = 1, count do keys[index] = tx .. ARGV[index * 3] end
local results = call('MGET', unpack(keys))
for index = 1, count do
  local key, topic = keys[index], ARGV[index * 3 + 1]
  local is_known = is_new[key] or results[index] and results[index] ~= '!intake '
  local limits, result = limits_of[topic], is_known and -1 or 0
  for at = 1, #limits do
    if result == 0 and room[limits[at]] <= 0 then result = limits[at] end
  end
  if result == 0 then
    push(intake, ARGV[index * 3], topic, ARGV[index * 3 + 2])
    for at = 1, #limits do room[limits[at]] = room[limits[at]] - 1 end
    stored, is_new[key], added[topic] = stored + 1, true, (added[topic] or 0) + 1
    marks[stored * 2 - 1], marks[stored * 2] = key, '?intake '
  end
  results[index] = result
end
if stored > 0 then call('MSET', unpack(marks)) end
for topic, count in pairs(added) do count_in_intake(topic, count) end
return results
