<?php

// WEBHOOK_SECRET=... php -S 127.0.0.1:9000 whost.php

declare(strict_types=1);

$secret = getenv('WEBHOOK_SECRET') ?: throw new RuntimeException('Set WEBHOOK_SECRET.');
$body = (string) file_get_contents('php://input');
$timestamp = $_SERVER['HTTP_X_WHOST_WEBHOOK_TIMESTAMP'] ?? '';
$signature = $_SERVER['HTTP_X_WHOST_WEBHOOK_SIGNATURE'] ?? '';

$expected = 'sha256=' . hash_hmac('sha256', "$timestamp.$body", $secret);
if (!hash_equals($expected, $signature) || abs(time() - (int) $timestamp) > 300) {
    http_response_code(401);
    exit;
}

/** @var array{id: string, event: string} $event */
$event = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
error_log("verified {$event['event']} {$event['id']}");
http_response_code(204);
