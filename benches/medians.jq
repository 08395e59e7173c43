# Formats the output of benches/compare as a Markdown table with each metric's median and range.
def round_for_display:
  if . >= 100 then round elif . >= 10 then (. * 10 | round) / 10 else (. * 100 | round) / 100 end;
def format_median_and_range: map(values) | sort
  | if length == 0 then ""
    else "\(.[(length - 1) / 2 | floor] | round_for_display) (\(first | round_for_display)–\(last | round_for_display))" end;
def format_row: "| \(join(" | ")) |";

(group_by([.devices, .server]) | map({name: "\(.[0].server), \(.[0].devices)", runs: .})) as $columns
| (map(["perSecond", "millis", "megabytes"][] as $unit | .[$unit] | keys[] | [$unit, .]) | unique) as $metric_paths
| (["", $columns[].name] | format_row),
  (["---", ($columns[] | "---")] | format_row),
  ($metric_paths[] as $path
    | ["\($path[1]), \($path[0])", ($columns[].runs | map(getpath($path)) | format_median_and_range)] | format_row),
  (["errors", ($columns[].runs | [.[].errors[]] | add // 0 | tostring)] | format_row)
