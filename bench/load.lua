-- Checks every answer, and lets the last requests finish, so that all the CPU time spent is for counted ones.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.method, wrk.body = "POST", file:read("*a")
  file:close()
  expected, pieces, connections = args[2], tonumber(args[3]), tonumber(args[4])
  deadline, unsent = os.time() + tonumber(args[5]), tonumber(args[6])
  right, wrong, sample, parked = 0, 0, "", 0
end

-- wrk asks before each request.
function delay()
  if unsent > 0 and os.time() <= deadline then
    unsent = unsent - 1
    return 0
  end
  parked = parked + 1
  if parked == connections then
    print("drained")
    io.stdout:flush()
  end
  return 24 * 3600 * 1000
end

local function occurrences(body)
  local count, at = 0, body:find(expected, 1, true)
  while at do
    count, at = count + 1, body:find(expected, at + 1, true)
  end
  return count
end

function response(status, headers, body)
  local ended = pieces == 1 or body:find("data: [DONE]", 1, true) or body:find("event: message_stop", 1, true)
  if status == 200 and occurrences(body) == pieces and ended then
    right = right + 1
  else
    wrong, sample = wrong + 1, status .. " " .. body:sub(-300):gsub("%s+", " ")
  end
end

function done(summary, latency)
  local thread, errors = threads[1], summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print("result", thread:get("right"), thread:get("wrong") + broken, latency:percentile(99), thread:get("sample"))
end
