"""A wallet for each section, with a payment in or out for each article. The money is that of the fake wallet."""

import sqlite3
from typing import Any

import httpx
from content import ARTICLES, PASSWORD, SECTIONS, URL

member, editor = (httpx.Client(base_url=URL, timeout=60) for _ in range(2))


def send(client: httpx.Client, method: str, path: str, key: str = "", **fields: object) -> Any:
    return (
        client.request(method, path, json=fields, headers={"X-Api-Key": key} if key else {}).raise_for_status().json()
    )


passwords = {"password": PASSWORD, "password_repeat": PASSWORD}
send(member, "PUT", "/api/v1/auth/first_install", username="member", **passwords)
send(editor, "POST", "/api/v1/auth/register", username="editor", email="editor@example.org", **passwords)
[first], [other] = (send(client, "GET", "/api/v1/auth")["wallets"] for client in (member, editor))
send(member, "PATCH", "/api/v1/wallet", first["adminkey"], name=SECTIONS[0])
wallets = {SECTIONS[0]: first} | {name: send(member, "POST", "/api/v1/wallet", name=name) for name in SECTIONS[1:]}
for wallet in (other, *wallets.values()):
    send(member, "PUT", "/users/api/v1/balance", id=wallet["id"], amount=50_000)
for article in ARTICLES:
    own = wallets[article.section]
    payer, payee = (own, other) if article.author == "member" else (other, own)
    bill = {"out": False, "amount": 350 * article.number, "memo": article.title}
    invoice = send(member, "POST", "/api/v1/payments", payee["inkey"], **bill)
    send(member, "POST", "/api/v1/payments", payer["adminkey"], out=True, bolt11=invoice["bolt11"])

# "A minute ago" would change while the recording runs, and no screen would recur.
with sqlite3.connect("data/database.sqlite3") as database:
    for table, columns in {"apipayments": ["time", "expiry"], "wallets": [], "accounts": []}.items():
        for column in [*columns, "created_at", "updated_at"]:
            database.execute(f"UPDATE {table} SET {column} = {column} - (90 - rowid) * 86400")
