-- For each queue in ARGV, returns its length and the age of its oldest entry in milliseconds.
local time, backlogs = now(), {}
for index, queue in ipairs(ARGV) do
  local oldest = call('XRANGE', base .. queue, '-', '+', 'COUNT', 1)[1]
  backlogs[index] = { call('XLEN', base .. queue), oldest and math.max(time - oldest[1]:match('^%d+'), 0) or 0 }
end
return backlogs
