"""Uses every call of py-tes, and prints what it saw as JSON.

Usage: session.py URL USER PASSWORD IMAGE FOLDER
"""

import json
import os
import sys
import time

import tes

url, user, password, image, folder = sys.argv[1:]
# py-tes prints the name of each class that it parses.
result, sys.stdout = sys.stdout, open(os.devnull, "w")
client = tes.HTTPClient(url, user=user, password=password, timeout=60)


def listed(task_id):
    token = None
    while True:
        page = client.list_tasks("MINIMAL", page_size=20, page_token=token)
        for task in page.tasks or []:
            if task.id == task_id:
                return task.state
        token = page.next_page_token
        if not token:
            return None


def until(condition):
    while not condition():
        time.sleep(0.5)


shout = client.create_task(
    tes.Task(
        name="shout",
        tags={"client": "py-tes"},
        resources=tes.Resources(ram_gb=0.125, disk_gb=0.5),
        inputs=[tes.Input(path="/data/quiet", content="ahoy\n")],
        outputs=[tes.Output(path="/data/loud", url="file://" + folder + "/loud")],
        executors=[
            tes.Executor(image=image, command=["sh", "-c", "tr a-z A-Z </data/quiet | tee /data/loud"])
        ],
    )
)
sleeper = client.create_task(tes.Task(executors=[tes.Executor(image=image, command=["sleep", "3600"])]))

until(lambda: client.get_task(sleeper, "MINIMAL").state not in ("QUEUED", "INITIALIZING"))
client.cancel_task(sleeper)
# Unlike wait, get_task raises on a state that py-tes does not know.
until(lambda: client.get_task(sleeper, "MINIMAL").state != "RUNNING")
client.cancel_task(sleeper)
states = [client.wait(task_id).state for task_id in (shout, sleeper)]
until(lambda: [listed(shout), listed(sleeper)] == states)
for view in ("BASIC", "FULL"):
    assert client.list_tasks(view, page_size=5).tasks

views = {view: json.loads(client.get_task(shout, view).as_json()) for view in ("MINIMAL", "BASIC", "FULL")}
for task in views.values():
    task.pop("creation_time", None)
json.dump(
    {
        "storage": client.get_service_info().storage,
        "shout": shout,
        "sleeper": sleeper,
        "states": states,
        "minimal": views["MINIMAL"],
        "basic": views["BASIC"],
        "full": views["FULL"],
    },
    result,
)
result.flush()
