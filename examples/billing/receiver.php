<?php

// Verifies a webhook, stores it once and answers. worker.php does the billing.

declare(strict_types=1);

require __DIR__ . '/database.php';

$body = (string) file_get_contents('php://input');
$timestamp = $_SERVER['HTTP_X_WHOST_WEBHOOK_TIMESTAMP'] ?? '';
$signature = $_SERVER['HTTP_X_WHOST_WEBHOOK_SIGNATURE'] ?? '';

// Retries that began before a rotation still carry the previous secret.
$secrets = array_filter([getenv('WEBHOOK_SECRET'), getenv('WEBHOOK_PREVIOUS_SECRET')]);
$matching = array_filter(
    $secrets,
    fn (string $secret): bool => hash_equals('sha256=' . hash_hmac('sha256', "$timestamp.$body", $secret), $signature)
);
if ($matching === [] || abs(time() - (int) $timestamp) > 300) {
    http_response_code(401);
    exit;
}

// Until the event is stored, any error must answer 500 so that it is sent again.
http_response_code(500);

// The id comes from the body, because the signature does not cover the headers.
/** @var array{id: string} $event */
$event = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
$once = 'INSERT INTO inbox (event_id, body) VALUES (?, ?) ON CONFLICT (event_id) DO NOTHING';
query(open_database(), $once, [$event['id'], $body]);

http_response_code(204);
