<?php

// Applies the events that receiver.php has stored, then prints the accounts. Run it from cron.

declare(strict_types=1);

require __DIR__ . '/database.php';

$statusAfter = [
    'account.created' => 'active',
    'account.suspended' => 'suspended',
    'account.unsuspended' => 'active',
    'account.terminated' => 'closed',
];

$database = open_database();
// A retried or replayed event can arrive after a newer one, which it must not undo.
$setStatus = $database->prepare(
    'INSERT INTO accounts (username, status, changed_at) VALUES (?, ?, ?)
     ON CONFLICT (username) DO UPDATE SET status = excluded.status, changed_at = excluded.changed_at
     WHERE excluded.changed_at >= accounts.changed_at'
);
$markDone = $database->prepare('UPDATE inbox SET done = 1 WHERE event_id = ?');
$waiting = $database->prepare('SELECT body FROM inbox WHERE done = 0 ORDER BY rowid');
$waiting->execute();

/** @var string $body */
foreach ($waiting->fetchAll(PDO::FETCH_COLUMN) as $body) {
    /** @var array{id: string, event: string, created: int, data?: array{username?: mixed, timestamp?: string}} $event */
    $event = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
    $status = $statusAfter[$event['event']] ?? null;
    $username = $event['data']['username'] ?? null;

    $database->beginTransaction();
    // Test events name no user, and other types are no concern of billing.
    if ($status !== null && is_string($username)) {
        // An audit row's time has microseconds; `created` has whole seconds.
        $changedAt = $event['data']['timestamp'] ?? gmdate('Y-m-d\TH:i:s.000000+00:00', $event['created']);
        $setStatus->execute([$username, $status, $changedAt]);
    }
    $markDone->execute([$event['id']]);
    $database->commit();
}

$accounts = $database->prepare('SELECT username, status FROM accounts ORDER BY username');
$accounts->execute();
echo json_encode($accounts->fetchAll(PDO::FETCH_KEY_PAIR), JSON_FORCE_OBJECT | JSON_THROW_ON_ERROR), "\n";
