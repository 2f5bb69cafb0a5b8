CREATE VIEW `music`.`evening` AS
SELECT *
FROM `music`.`songs`
WHERE `genre` IN ('jazz', 'rock ''n'' roll') AND CAST(CONVERT(`genre` USING utf8mb4) AS BINARY) IN ('jazz', 'rock ''n'' roll')
  AND (CAST(CONVERT(`Record Label` USING utf8mb4) AS BINARY) NOT IN ('Acme', _utf8mb4 'Motörhead') OR `Record Label` IS NULL)
  AND (`year` BETWEEN 1980 AND 1999 OR `remastered` = TRUE)
  AND `tempo` >= 92.5
  AND `energy` < CAST(0.7 AS FLOAT)
  AND `released` >= DATE '1984-04-25'
  AND UNIX_TIMESTAMP(`played`) < 1709251200
  AND REGEXP_INSTR(CONCAT(',', CONVERT(`moods` USING utf8mb4) COLLATE utf8mb4_bin, ','), ', *(calm|late night) *,') <> 0
  AND NOT REGEXP_INSTR(CONCAT(',', CONVERT(`moods` USING utf8mb4) COLLATE utf8mb4_bin, ','), ', *(christmas) *,') <> 0;
