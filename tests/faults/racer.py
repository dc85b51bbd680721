"""A process that runs a command for each line that it is sent, so that several start at once."""

import json
import sys

import forebay.pipeline.deciding
import forebay.pipeline.maintaining

for line in sys.stdin:
    folder, command = json.loads(line)
    result = getattr(forebay.Project.load(folder), command)()
    print(json.dumps({"exit_code": result.exit_code, **result.to_json()}), flush=True)
