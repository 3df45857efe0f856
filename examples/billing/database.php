<?php

declare(strict_types=1);

function open_database(): PDO
{
    $file = getenv('BILLING_DATABASE') ?: throw new RuntimeException('Set BILLING_DATABASE to a file name.');
    $database = new PDO("sqlite:$file", options: [PDO::ATTR_TIMEOUT => 3]);
    $database->exec(
        'CREATE TABLE IF NOT EXISTS inbox (
             event_id TEXT PRIMARY KEY,
             body     TEXT NOT NULL,
             done     INTEGER NOT NULL DEFAULT 0
         );
         CREATE TABLE IF NOT EXISTS accounts (
             username   TEXT PRIMARY KEY,
             status     TEXT NOT NULL,
             changed_at TEXT NOT NULL
         )'
    );
    return $database;
}

/** @param list<string> $values */
function query(PDO $database, string $sql, array $values = []): PDOStatement
{
    $statement = $database->prepare($sql) ?: throw new RuntimeException("Cannot prepare $sql");
    $statement->execute($values);
    return $statement;
}
