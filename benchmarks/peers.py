"""What a user would write instead. The first argument names one. None of them checks a unit, a value or a version."""

import socket
import sqlite3
import sys
from pathlib import Path

LOGIT = (
    "-3.662636 + 0.0735038 * age + 0.110451 * crp + 0.0070514 * ldh - 0.1624422 * lymphocytes_pct - 0.0327053 "
    "* neutrophils_pct"
)
CODES = {"ldh": "2532-0", "crp": "1988-5", "lymphocytes_pct": "736-9", "neutrophils_pct": "770-8"}


def parse_fhir(path):
    from fhir.resources.R4B.observation import Observation

    with Path(path).open("rb") as lines:
        for line in lines:
            Observation.model_validate_json(line)


def parse_hl7(path):
    import hl7

    for text in hl7.split_file(Path(path).read_bytes().decode()):
        hl7.parse(text)


def query(folder):
    import duckdb

    labs = ", ".join(
        f"max(valueQuantity.value) FILTER (code.coding[1].code = '{code}') {name}" for name, code in CODES.items()
    )
    codes_by_name = ", ".join(CODES)
    columns = """{subject: 'STRUCT(reference TEXT)', effectiveDateTime: 'TIMESTAMP',
        code: 'STRUCT(coding STRUCT(code TEXT)[])', valueQuantity: 'STRUCT(value DOUBLE)'}"""
    duckdb.sql(f"""COPY (
        SELECT patient, drawn, date_sub('year', birthDate, drawn) AS age, {codes_by_name},
            1 / (1 + exp(-({LOGIT}))) risk
        FROM (SELECT subject.reference[9:] patient, effectiveDateTime drawn, {labs}
              FROM read_ndjson('{folder}/Observation.ndjson', columns = {columns}) GROUP BY ALL)
        JOIN read_ndjson('{folder}/Patient.ndjson') ON patient = id ORDER BY 1, 2
    ) TO '/dev/stdout' (FORMAT json)""")


def _scored(path):
    import numpy
    import pandas

    table = (pandas.read_csv if path.endswith(".csv") else pandas.read_parquet)(path).rename(
        columns=lambda name: name.split()[0]
    )
    return table.assign(risk=1 / (1 + numpy.exp(-table.eval(LOGIT))))


def score_table(path):
    _scored(path).sort_values(["patient", "time"]).to_json(sys.stdout, orient="records", lines=True)


def pivot(path, out):
    """Score a table with a row for each result, and write Parquet."""
    import numpy
    import pandas

    results = pandas.read_csv(path)
    panels = results.pivot_table(index=["patient", "time", "birth_date"], columns="code", values="value")
    panels = panels[list(CODES.values())].set_axis(list(CODES), axis="columns").reset_index()
    drawn = pandas.to_datetime(panels.time).dt
    born = pandas.to_datetime(panels.birth_date).dt
    before_birthday = drawn.month * 100 + drawn.day < born.month * 100 + born.day
    panels["age"] = drawn.year - born.year - before_birthday
    panels.assign(risk=1 / (1 + numpy.exp(-panels.eval(LOGIT)))).to_parquet(out)


def validate(path):
    """Three measures, with intervals from 400 resamples."""
    from sklearn import metrics

    table = _scored(path)
    for seed in range(400):
        some = table[["died", "risk"]].sample(frac=1, replace=True, random_state=seed)
        for measure in (metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss):
            measure(some.died, some.risk)


def _listening():
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    return listener


def _store():
    database = sqlite3.connect("peer.db")
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE kept (body)")

    def keep(body):
        with database:
            database.execute("INSERT INTO kept VALUES (?)", [body])

    return keep


def http():
    import fastapi
    import uvicorn
    from fhir.resources.R4B.bundle import Bundle
    from sklearn.linear_model import LogisticRegression

    app, keep, model = fastapi.FastAPI(), _store(), LogisticRegression().fit([[0] * 5, [99] * 5], [0, 1])

    @app.post("/score")
    async def score(values: dict[str, float]):
        return {"status": "scored", "probability": model.predict_proba([list(values.values())])[0, 1]}

    @app.post("/fhir")
    async def push(request: fastapi.Request):
        Bundle.model_validate_json(body := await request.body())
        keep(body)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([_listening()])


def mllp():
    import asyncio

    import hl7.mllp

    keep = _store()

    async def answer_messages(reader, writer):
        while True:
            keep(str(message := await reader.readmessage()))
            writer.writemessage(message.create_ack())

    async def run():
        await (await hl7.mllp.start_hl7_server(answer_messages, sock=_listening())).serve_forever()

    asyncio.run(run())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
