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

// A retried or replayed event can arrive after a newer one, which it must not undo.
$setStatus = 'INSERT INTO accounts (username, status, changed_at) VALUES (?, ?, ?)
    ON CONFLICT (username) DO UPDATE SET status = excluded.status, changed_at = excluded.changed_at
    WHERE excluded.changed_at >= accounts.changed_at';

$database = open_database();
/** @var list<string> $waiting */
$waiting = query($database, 'SELECT body FROM inbox WHERE done = 0 ORDER BY rowid')->fetchAll(PDO::FETCH_COLUMN);

foreach ($waiting as $body) {
    /** @var array{id: string, event: string, created: int, data?: array<string, ?string>} $event */
    $event = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
    $status = $statusAfter[$event['event']] ?? null;
    $username = $event['data']['username'] ?? null;

    $database->beginTransaction();
    // Test events name no user, and other types are no concern of billing.
    if ($status !== null && is_string($username)) {
        // An audit row's time has microseconds; `created` has whole seconds.
        $changedAt = $event['data']['timestamp'] ?? gmdate('Y-m-d\TH:i:s.000000+00:00', $event['created']);
        query($database, $setStatus, [$username, $status, $changedAt]);
    }
    query($database, 'UPDATE inbox SET done = 1 WHERE event_id = ?', [$event['id']]);
    $database->commit();
}

$accounts = query($database, 'SELECT username, status FROM accounts ORDER BY username');
echo json_encode($accounts->fetchAll(PDO::FETCH_KEY_PAIR), JSON_FORCE_OBJECT | JSON_THROW_ON_ERROR), "\n";
