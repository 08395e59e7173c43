-- A wrk script that polls as the targets that benches/run creates, each with its target token.
-- The argument is the target count. Prints polls per second, p99 latency in ms, and the error count.

-- A large prime, so that the sequence covers every target and consecutive indexes are far apart.
local STRIDE = 38197
local thread_count, target_count, request_format = 0

function setup(thread)
  thread:set("target_index", thread_count * 50021)
  thread_count = thread_count + 1
end

function init(args)
  target_count = tonumber(args[1])
  request_format = "GET /DEFAULT/controller/v1/sim-%06d HTTP/1.1\r\nHost: " .. wrk.headers.Host
    .. "\r\nAuthorization: TargetToken benchmark-token-of-target-%d\r\n\r\n"
end

function request()
  target_index = (target_index + STRIDE) % target_count
  return request_format:format(target_index + 1, target_index + 1)
end

function done(summary, latency)
  local error_count = 0
  for _, count in pairs(summary.errors) do error_count = error_count + count end
  print(("%.0f %.1f %d"):format(
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000, error_count))
end
