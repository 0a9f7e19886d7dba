-- Returns 1 if the dead letter was there.
local id, to, keep = unpack(ARGV)
local entry = call('XRANGE', base .. 'dead', id, id)[1]
if not entry then return 0 end
if to ~= '' then carry(entry[2], '!' .. entry[2][8] .. ' ', to, keep) end
return call('XDEL', base .. 'dead', id)
